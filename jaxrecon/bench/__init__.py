"""Speed and memory on the current device. Only the worker processes import JAX."""

from enum import StrEnum


class Part(StrEnum):
    likelihood = "likelihood"
    dream = "dream"
    gibbs = "gibbs"
    evidence = "evidence"
    scaling = "scaling"
    paper = "paper"
    questions = "questions"
    batches = "batches"
