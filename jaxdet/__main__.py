from jaxdet.cli import main

main()
