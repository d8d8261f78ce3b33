import jaxdet
from jaxdet.training import adapting


def by_compute(experiment, records):
    return {"optimizer.learning_rate": experiment.compute / 1000, "batch_size": len(records) // 3}


def by_batch(experiment, records):
    return {"ema": 1 - 1 / experiment.batch_size}


def test_rules_follow_each_other_and_yield_to_overrides(toy):
    def chosen(**changes):
        plan = toy.override(rules=(by_compute, by_batch), compute=7).override(changes)
        plan = plan.adapted(range(6))
        assert plan.adapted(range(60)) == plan
        return plan.optimizer.learning_rate, plan.batch_size, plan.ema

    assert chosen() == (0.007, 2, 0.5)
    assert chosen(batch_size=4) == (0.007, 4, 0.75)
    assert chosen(optimizer=toy.optimizer, ema=None) == (0.01, 2, None)


def test_a_run_keeps_its_choices_on_a_faster_machine(toy, tmp_path, monkeypatch):
    experiment = toy.override(rules=(by_compute,), steps=2, evaluations=1)
    monkeypatch.setattr(adapting, "_USUAL_MINUTES", 5)
    monkeypatch.setattr(adapting, "_CORES_IN_AN_ACCELERATOR", 2)
    jaxdet.train(experiment, tmp_path)
    monkeypatch.setattr(adapting, "_USUAL_MINUTES", 50)
    run = jaxdet.train(experiment.override(steps=3), tmp_path)
    assert run.setting("optimizer").learning_rate == 0.005 and run.metrics()[-1]["step"] == 3
