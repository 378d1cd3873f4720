"""Two teams share one machine. One borrows the other's idle CPUs, gives them back, and resumes from a checkpoint."""

import sys
import threading

import shunter

reclaiming = shunter.Preemption(reclaim="Any")
queues = [shunter.ClusterQueue(team, {"cpu": 2}, cohort="lab", preemption=reclaiming) for team in ("vision", "speech")]
checkpoint = {"step": 0}
under_way = threading.Event()


def train(steps):
    token = shunter.job_token()
    print(f"attempt {token.attempt} begins at step {checkpoint['step']}")
    while checkpoint["step"] < steps:
        if token.wait(0.02):  # Stands for one step of work.
            print("asked to stop")
            return None
        checkpoint["step"] += 1
        under_way.set()
    return f"trained for {steps} steps"


with shunter.Runner(queues) as runner:
    training = runner.submit(train, 25, queue="vision", requests={"cpu": 4})
    under_way.wait()
    command = [sys.executable, "-c", "print('speech has its CPUs back')"]
    report = runner.submit_process(command, queue="speech", requests={"cpu": 2}, capture_output=True, text=True)
    print(report.result().stdout, end="")
    print(training.result())
