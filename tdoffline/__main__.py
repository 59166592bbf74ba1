"""`python -m tdoffline`."""

from tdoffline.cli.main import main

main()
