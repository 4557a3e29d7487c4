"""From an enrolment table to a fixed number of exam slots with the fewest clashes.

The table has a row per student and exam. Without one, a table is generated.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from diconet_geo import DiCoNet, read

SUBJECTS = ["Algebra", "Biology", "Chemistry", "Drawing", "Economics", "French", "Geology", "Law"]


def generate(path: Path) -> Path:
    """Each student sits three exams in one subject, and two in any."""
    rng = np.random.default_rng(0)
    exams = np.array([[f"{subject} {number}" for number in range(1, 9)] for subject in SUBJECTS])
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["student", "exam"])
        for student in range(400):
            own, others = rng.choice(rng.choice(exams), 3, False), rng.choice(exams.ravel(), 2)
            writer.writerows([f"s{student}", exam] for exam in sorted({*own, *others}))
    return path


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?", type=Path, help="a CSV file of student,exam under a header")
parser.add_argument("--slots", type=int, default=12)
parser.add_argument("--spare", type=float, default=0.15, help="seats above an even share")
options = parser.parse_args()
table = options.table or generate(Path("enrolments.csv"))

# Exams are the vertices. An edge weighs the students who sit both, and a vertex its seats.
(exams,) = read("max_cut", table, groups=True)
with table.open(newline="", encoding="utf-8-sig") as file:
    sittings = [exam.strip() for _, exam in {tuple(row) for row in csv.reader(file) if row}]
seats = np.array([sittings.count(str(exam)) for exam in exams.nodes])
exams.node_weight = torch.from_numpy(seats)
pinned = {exams.nodes[seats.argmax()]: 0}  # the largest exam goes first, to be marked in time

model = DiCoNet.from_pretrained("max_cut")
timetable = model.solve(exams, k=options.slots, imbalance=options.spare, pinned=pinned, passes=2)
clashes = float(timetable.instance.edge_weight.sum()) / 2 - timetable.cost
slots, taken = timetable.to_dict(), np.bincount(timetable.answer, seats, options.slots)
for slot in range(options.slots):
    names = ", ".join(str(exam) for exam in slots if slots[exam] == slot)
    print(f"slot {slot} ({taken[slot]:.0f} seats): {names}")
print(f"{clashes:.0f} clashes; seats and pins hold: {timetable.valid}")

figure = Figure(figsize=(11, 5), layout="constrained")
ax = timetable.plot(figure.subplots())
ax.set(ylabel="seats", title=f"{len(slots)} exams in {options.slots} slots")
figure.savefig("timetable.png")
