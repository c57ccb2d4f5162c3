"""python evaluate.py runs=runs"""

from mjxbigym.cli.evaluate import main

if __name__ == "__main__":
    main()
