from asched.cli import main

main()
