from ocplatform.jobs.progress import StepProgress
from ocplatform.lake.store import Lake


def test_set_counts_restarts_rate_in_new_phase(tmp_path):
    progress = StepProgress(Lake.create(tmp_path), "job", "tune")
    for finished_count, total_count in ((200, 244), (244, 244), (0, 4), (1, 4)):
        progress.set_counts(finished_count, total_count)
    assert progress.processed_count == 1
