from refimpl.reference.birth_death import run_batch as run_batch
