# @package _global_
preset: brief
