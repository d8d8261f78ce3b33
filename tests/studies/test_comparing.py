import base64
import csv
import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from PIL import Image

import jaxdet
from jaxdet.data import open_dataset
from jaxdet.errors import UserError
from jaxdet.studies.reports import figures, formats
from jaxdet.studies.reports.cells import Table
from tests.helpers import tiny_fcos, write_image, write_json
from tests.studies.made_up import write_run

RATE = "optimizer.learning_rate"
NASTY = '=1+1 <script>"x"</script> | $a_b$ 50% & #{\\input} 名'


@pytest.fixture
def runs(tmp_path):
    """The second rate reaches 20 AP in half the steps, each of which takes half the time."""
    for seed in range(3):
        slow, fast = [0, 10, 20, 30 + seed], [10, 30, 45 + seed, 40 + seed]
        write_run(tmp_path / f"runs/a{seed}", slow, {"seed": seed})
        write_run(tmp_path / f"runs/b{seed}", fast, {"seed": seed, RATE: 0.01}, step_seconds=0.25)
    return tmp_path / "runs"


def rows(report, name):
    return report.results[name].as_text()[1:]


def test_the_tables_of_a_worked_case(runs):
    report = jaxdet.compare(runs, reach=[5, 20, 31.5, 60])
    assert rows(report, "summary") == [
        ["learning_rate=0.01", "3", "41.0 ± 2.5", "46.0 ± 2.5", "+10.0 ± 2.3", "better"],
        ["learning_rate=0.001", "3", "31.0 ± 2.5", "31.0 ± 2.5", "-", "baseline"],
    ]
    assert rows(report, "details")[0][1:] == ["82.0 ± 5.0", *"---", "25.0 ± 0.0", "100.0 ± 0.0"]
    early, _, fast, slow, alone, partly, never, _ = (r[2:] for r in rows(report, "convergence"))
    assert early == ["≤ 100", "≤ 25.0", "≥ 1.50x", "≥ 3.00x"]
    assert fast == ["150 ± 0", "37.5 ± 0.0", "2.00x (2.00 to 2.00)", "4.00x (4.00 to 4.00)"]
    assert slow == ["300 ± 0", "150.0 ± 0.0", "-", "-"]
    # Two baseline seeds need over 400 steps, and one takes 395.8. The others take 209.4.
    assert (alone[2], partly[0], never[0]) == ("≥ 1.90x", "not reached by 2 of 3", "not reached")


def test_the_baseline_and_the_target_can_be_chosen(runs):
    assert jaxdet.compare(runs).comparison.targets == [27]
    for baseline in ("learning_rate=0.01", "=0.01", str(runs / "b1")):
        assert rows(jaxdet.compare(runs, baseline=baseline), "summary")[1][-1] == "worse"
    with pytest.raises(UserError, match="fits 2 finished groups"):
        jaxdet.compare(runs, baseline="rate")
    with pytest.raises(UserError, match="in points"):
        jaxdet.compare(runs, reach=[0.3])


def test_unfinished_and_repeated_runs_add_no_seeds(runs):
    write_run(runs / "cut", [90, 90], {"seed": 3})
    shutil.copytree(runs / "a0", runs / "copy")
    (runs / "loop").symlink_to(runs)
    report = jaxdet.compare([runs, runs / "a1"])
    assert rows(report, "summary")[1][1:3] == ["3 of 4", "31.0 ± 2.5"]
    assert "1 unfinished" in report.notes[0] and "copy" in report.notes[1]


def test_groups_are_labelled_by_what_differs(tmp_path):
    weight = "model.criterion.costs.l1.weight"
    for index, changes in enumerate([{}, {weight: 5.00001}, {"model": tiny_fcos()}]):
        write_run(tmp_path / str(index), [1, 2, 3, 4], changes | {"log_every": index + 1})
    assert [group.label for group in jaxdet.compare(tmp_path).comparison.groups] == [
        "model=EncoderDetr, costs.L1Cost.weight=5.0",
        "model=EncoderDetr, costs.L1Cost.weight=5.00001",
        "model=Fcos",
    ]


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        ({"data": {"fingerprint": "x", "splits": {"train": "t", "val": "x"}}}, "different data"),
        ({"data": {"fingerprint": "x"}}, "different data"),
        ({"protocol": "voc07"}, "different protocols"),
    ],
)
def test_runs_scored_otherwise_are_not_ranked(manifest, reason, runs, jaxdet_command):
    write_run(runs / "other", [1, 2, 3, 4], **manifest)
    status, printed, error = jaxdet_command("compare", runs)
    assert status == 2 and reason in error and "other" in error and not printed
    assert not (runs / "report").exists()


def test_other_training_data_or_hardware_may_be_compared(runs):
    data = {"fingerprint": "x", "splits": {"train": "half", "val": "v"}}
    write_run(runs / "other", [0, 10, 20, 25], data=data, hardware="8 x H100")
    row = rows(jaxdet.compare(runs, reach=[20]), "convergence")[-1]
    assert "data=scenes#half" in row[0] and row[-2:] == ["1.00x", "-"]


def test_a_splits_fingerprint_follows_its_images_and_not_its_place(coco_folder, tmp_path):
    copy = shutil.copytree(coco_folder, tmp_path / "copy")
    write_image(copy / "val" / "0.png", 60, 40)
    original, changed = (open_dataset(folder).splits for folder in (coco_folder, copy))
    assert original["train"].fingerprint == changed["train"].fingerprint
    assert original["val"].fingerprint != changed["val"].fingerprint


def test_a_run_stored_without_the_optional_fields_joins_its_group(trained_run, tmp_path):
    manifest = json.loads(trained_run.manifest_file.read_text())
    del manifest["protocol"], manifest["hardware"], manifest["data"]["splits"]
    manifest["experiment"]["with"]["seed"] = 1
    write_json(tmp_path / "run.json", manifest)
    optional = ("progress", "step_seconds", "instability")
    lines = ({k: v for k, v in x.items() if k not in optional} for x in trained_run.metrics())
    (tmp_path / "metrics.jsonl").write_text("\r\n\r\n".join(map(json.dumps, lines)))
    assert rows(jaxdet.compare([trained_run, tmp_path]), "summary")[0][:2] == ["EncoderDetr", "2"]


@pytest.mark.parametrize("damage", ["{]\n", "[1]\n", '{"AP": 0.5}\n'])
def test_damaged_metrics_are_named(damage, runs, jaxdet_command):
    with (runs / "b1" / "metrics.jsonl").open("a") as file:
        file.write(damage)
    status, _, error = jaxdet_command("compare", runs)
    assert status == 2 and "b1" in error and "metrics.jsonl" in error


def test_only_equal_losses_share_a_figure(tmp_path, monkeypatch):
    variants = {
        "plain": {},
        "greedy": {"model.criterion.matcher": "greedy", RATE: 0.1},
        "reweighted": {"model.criterion.losses.l1.weight": 1},
        "deeper": {"model.encoder_layers": 3},
        "fcos": {"model": tiny_fcos()},
    }
    for order, (name, changes) in enumerate(variants.items()):
        write_run(tmp_path / name, [1, 2, 3, 4], changes)
        record = {"format": 1, "identity": "", "status": "finished", "label": name, "order": order}
        write_json(tmp_path / name / "trial.json", record)
    monkeypatch.setattr(figures, "_pictures", lambda *_: ())
    charts, _ = figures.draw(jaxdet.compare(tmp_path).comparison)
    assert [chart.title.removeprefix("Training loss of ") for chart in charts[-4:]] == [
        "plain; greedy",
        "reweighted",
        "deeper",
        "fcos",
    ]


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_whole_and_keeps_names_as_text(runs, tmp_path, jaxdet_command):
    record = {"format": 1, "identity": "", "status": "finished", "label": NASTY}
    write_json(runs / "b0" / "trial.json", record)
    out = tmp_path / "report"
    status, printed, _ = jaxdet_command("compare", runs, "--out", out)
    assert status == 0 and NASTY in printed and "41.0 ± 2.5" in printed

    page = Page(out / "report.html")
    assert NASTY in page.texts and "script" not in page.tags
    pictures = [base64.b64decode(x.removeprefix("data:image/svg+xml;base64,")) for x in page.links]
    assert sorted(pictures) == sorted(file.read_bytes() for file in out.glob("*.svg"))
    assert len(pictures) == 4 * 3  # these runs have AP, AP50, instability and loss
    assert f"{NASTY} (3 seeds)" in ElementTree.parse(out / "AP-seconds.svg").getroot().itertext()
    assert Image.open(out / "AP-epochs.png").width > 800

    def read(name):
        return list(csv.DictReader((out / name).read_text(encoding="utf-8").splitlines()))

    best = read("summary.csv")[0]
    assert best["group"] == f"'{NASTY}" and float(best["final AP low"]) == pytest.approx(38.51586)
    point = read("curves.csv")[2]
    assert [point[k] for k in ("metric", "step", "seconds", "mean")] == ["AP", "300", "75", "46"]
    assert r"\<script\>" in (out / "report.md").read_text(encoding="utf-8")
    assert "41.0 $\\pm$ 2.5" in (out / "summary.tex").read_text(encoding="utf-8")


def test_latex_and_markdown_escapes():
    table = Table("", "", "", ["name", "n"], [["[a_b] 5% & $#{\\x}~^\n_c_|", 1]])
    escaped = r"{[}a\_b{]} 5\% \& \$\#\{\textbackslash{}x\}\textasciitilde{}\textasciicircum{}"
    assert escaped in formats.to_latex(table)
    row = formats.to_markdown(table).splitlines()[2]
    assert len(re.findall(r"(?<!\\)\|", row)) == 3 and r"\[a_b\]" in row and r"c\_" in row


def test_a_report_replaces_only_its_own_files(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "_pictures", lambda *_: ())
    jaxdet.compare(runs, tmp_path / "out")
    (tmp_path / "out" / "notes.txt").write_text("mine")
    jaxdet.compare(runs / "a0", tmp_path / "out")
    assert (tmp_path / "out/notes.txt").exists() and not (tmp_path / "out/settings.csv").exists()
    (tmp_path / "report.md").write_text("mine")
    with pytest.raises(UserError, match=r"its own report\.md"):
        jaxdet.compare(runs, tmp_path)
    assert (tmp_path / "report.md").read_text() == "mine"
