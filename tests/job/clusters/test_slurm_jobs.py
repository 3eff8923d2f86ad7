"""How worker jobs are ordered, replaced and given up, against a stand-in for SLURM."""

import pytest

from mwee_dask.errors import InputError, JobError
from mwee_dask.job.clusters import slurm
from mwee_dask.job.planning.memory import Worker


class FakeSlurm:
    def __init__(self):
        self.jobs, self.submitted = {}, 0

    def __call__(self, name, *options, script=""):
        if name == "squeue":
            return "".join(f"{job} {state}\n" for job, state in self.jobs.items())
        if name == "scancel":
            self.jobs = {job: state for job, state in self.jobs.items() if job not in options}
            return ""
        self.submitted += 1
        self.jobs[str(self.submitted)] = "PENDING Priority"
        return f"{self.submitted};cluster\n"


@pytest.fixture
def queue(monkeypatch, tmp_path):
    monkeypatch.setattr(slurm, "_slurm", fake := FakeSlurm())
    monkeypatch.setattr(slurm, "_FIRST_PAUSE", -1)
    jobs = slurm.WorkerJobs("", [Worker(10**9, 1)] * 2, [], tmp_path)
    jobs.adapt({}, 9)
    return fake, jobs


def test_jobs_that_end_are_replaced_for_as_long_as_their_workers_join(queue):
    fake, jobs = queue
    for generation in range(1, 6):
        assert jobs.adapt({}, 9)
        assert fake.submitted == 2 * generation
        assert not jobs.adapt(dict.fromkeys(fake.jobs, True), 9)
        fake.jobs.clear()


def test_jobs_that_never_join_are_not_replaced_for_ever(queue):
    fake, jobs = queue
    fake.jobs.clear()
    jobs.adapt({}, 9)
    fake.jobs.clear()
    with pytest.raises(JobError, match=r"worker-4\.log"):
        jobs.adapt({}, 9)


def test_only_a_wait_that_can_end_counts_as_queueing(queue):
    fake, jobs = queue
    fake.jobs = dict.fromkeys(fake.jobs, "RUNNING None")
    assert not jobs.adapt({}, 9)
    fake.jobs = dict.fromkeys(fake.jobs, "PENDING PartitionTimeLimit")
    with pytest.raises(InputError, match="PartitionTimeLimit"):
        jobs.adapt({}, 9)


def test_jobs_follow_the_work_up_to_the_maximum(queue, monkeypatch, tmp_path):
    fake, jobs = queue[0], slurm.WorkerJobs("", [Worker(10**9, 2)] * 3, [], tmp_path)
    fake.jobs.clear()
    for tasks, count in ((1, 1), (4, 2), (100, 3), (1, 3)):
        jobs.adapt(dict.fromkeys(fake.jobs, True), tasks)
        assert len(fake.jobs) == count

    monkeypatch.setattr(slurm, "_IDLE_SECONDS", -1)
    jobs.adapt({}, 1)
    assert len(fake.jobs) == 3  # They keep their place in the queue until one has started.
    idle, busy, _ = fake.jobs
    jobs.adapt({idle: False, busy: True}, 1)
    assert list(fake.jobs) == [busy]
