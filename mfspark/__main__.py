from mfspark.cli import main

main()
