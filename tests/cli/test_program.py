import sys

from tests.support.cli import run

PROGRAM = """
import atexit, os, sys
from opfit.cli import main, program

class Held:
    def __del__(self, write=os.write):
        write(1, b"freed ")

def command():
    atexit.register(print, "cleaned up", end=" ")
    print("buffered", end=" ")
    sys.exit(3)

held, main.main = Held(), command
program.run()
"""


def test_the_process_ends_with_its_status_output_and_clean_ups_but_frees_no_objects():
    done = run(sys.executable, "-c", PROGRAM, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "buffered cleaned up ", "")
