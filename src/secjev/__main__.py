"""`python -m secjev`, which is what `accelerate launch -m secjev` runs."""

from secjev.cli.main import main

main()
