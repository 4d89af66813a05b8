from pprgat.cli import main

main()
