import pytest

from riata.solvers.quadratic.sweeps.models import ModelSweeps


@pytest.fixture
def runs(monkeypatch):
    """The sweeps that each run on a likelihood takes."""
    used, improve = [], ModelSweeps.improve

    def counted(*arguments):
        used.append((outcome := improve(*arguments))[0])
        return outcome

    monkeypatch.setattr(ModelSweeps, "improve", counted)
    return used
