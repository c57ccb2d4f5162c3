"""python -m mjxbigym <command> key=value ..."""

from mjxbigym.cli.main import main

if __name__ == "__main__":
    main()
