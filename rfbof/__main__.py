from rfbof.cli import main

main(prog_name="rfbof")
