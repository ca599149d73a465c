import subprocess
import sys
from pathlib import Path

import pytest

from gpdask.cluster.jobfile import read_job_file
from gpdask.cluster.run import check_placement, describe_plan, worker_memory
from gpdask.cluster.supervisor import jobs_wanted
from gpdask.cluster.tasks import Placement
from gpdask.errors import InputError
from tests.cluster.toys import cluster_file, toy

EXAMPLES = sorted((Path(__file__).parents[2] / "deploy").glob("slurm*.yaml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid_with_or_without_their_optional_lines(path, tmp_path):
    read_job_file(path)
    lines = [
        line.replace("# ", "", 1) if _is_setting(line) else line for line in path.read_text().splitlines()
    ]
    (tmp_path / "all.yaml").write_text("\n".join(lines))
    read_job_file(tmp_path / "all.yaml")


def _is_setting(line):
    words = line.split()
    return len(words) > 1 and words[0] == "#" and words[1].endswith(":")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobqueue: [", "not valid YAML.*line 1"),
        ("", "no 'jobqueue: slurm:' section"),
        ("jobqueue: {pbs: {cores: 1}}", "no 'jobqueue: slurm:' section"),
        ("jobqueue: {slurm: {cores: 1}}", "'memory' of each job is missing"),
        ("jobqueue: {slurm: {cores: 0, memory: 2GB}}", "'cores' is 0"),
        ("jobqueue: {slurm: {cores: 1, memory: lots}}", "'memory' is 'lots'"),
        ("jobqueue: {slurm: {cores: 1, memory: 16}}", "'memory'.*16GB"),
        ("jobqueue: {slurm: {cores: 1, memory: 2GB, processes: 2}}", "'processes' is more than 'cores'"),
        ("jobqueue: {slurm: {cores: 1, memory: 2GB, walltime: 4:00:00}}", "'walltime' in quotes"),
        ("jobqueue: {slurm: {cores: 1, memory: 2GB, waltime: '1'}}", "try 'walltime'"),
        ("jobqueue: {slurm: {cores: 1, memory: 2GB, partition: a}}", "try 'queue'"),
        ("jobqueue: {slurm: {cores: 1, memory: 2GB, scheduler-options: {protocol: tcp}}}", "protocol"),
    ],
)
def test_a_bad_file_gets_one_message(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=f"bad.yaml.*{message}"):
        check_placement(Placement(cluster=tmp_path / "bad.yaml"))


def test_the_plan_shows_the_script_and_writes_nothing(tmp_path):
    path = cluster_file(tmp_path, cores=4, memory="8GiB", queue="long", log_directory=str(tmp_path / "logs"))
    tasks = [toy(tmp_path, str(i)) for i in range(9)]
    plan = describe_plan(tasks, Placement(cluster=path), tmp_path / "run")
    for text in ("3 Slurm job(s)", "#SBATCH -p long", "#SBATCH --mem=8G", "--nthreads 4", "--tls-key"):
        assert text in plan
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("count", "gigabytes", "most", "jobs"),
    [(1, 0, 5, 1), (12, 0, 5, 2), (12, 4, 9, 6), (12, 6, 5, 5), (999, 0, None, 10)],
)
def test_jobs_are_counted_from_cores_and_memory(tmp_path, count, gigabytes, most, jobs):
    path = cluster_file(tmp_path, cores=6, memory="10GB")
    assert worker_memory(Placement(cluster=path)) == 9.6e9
    tasks = [toy(tmp_path, "a", memory=gigabytes * 10**9)] * count
    assert jobs_wanted(tasks, read_job_file(path), most) == jobs


def test_slurm_support_loads_off_the_main_thread():
    code = "import asyncio; asyncio.run(asyncio.to_thread(__import__, 'gpdask.cluster.slurm'))"
    subprocess.run([sys.executable, "-c", code], check=True)
