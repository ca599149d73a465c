import subprocess
import sys


def test_the_example_of_a_new_method_runs_and_predicts(request):
    example = request.config.rootpath / "examples" / "three_classes.py"
    run = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    (row,) = [line.split() for line in run.stdout.splitlines() if "three-classes:large=0.005" in line]
    assert float(row[2]) > 0.2
