"""Demonstrations in upstream's formats: its LeRobot datasets, and its collector's npz batches."""
