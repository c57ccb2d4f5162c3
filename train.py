"""python train.py agent=cqn_as task=dishwasher_close"""

from mjxbigym.cli.train import main

if __name__ == "__main__":
    main()
