from opfit.cli.program import run

run()
