"""An exam timetable: exams that share a student need different slots. The data is generated."""

from itertools import combinations

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet

rng = np.random.default_rng(0)
subjects = ["Algebra", "Biology", "Chemistry", "Drawing", "Economics", "French", "Geology"]
exams = [f"{subject} {number}" for subject in subjects for number in range(1, 8)]
conflicts = nx.empty_graph(exams)
for _ in range(110):  # each student sits four exams
    conflicts.add_edges_from(combinations(rng.choice(exams, 4, replace=False).tolist(), 2))

timetable = DiCoNet.from_pretrained("coloring").solve(conflicts, passes=16)
slots = timetable.to_dict()
for slot in range(int(timetable.cost)):
    print(f"slot {slot}:", ", ".join(exam for exam in exams if slots[exam] == slot))
dsatur = len(set(nx.greedy_color(conflicts, "DSATUR").values()))
print(f"{timetable.cost} slots after 16 passes; networkx's DSATUR needs {dsatur}")

figure = Figure(figsize=(8, 7), layout="constrained")
timetable.plot(figure.subplots()).set_title(f"{len(exams)} exams in {timetable.cost} slots")
figure.savefig("graph_coloring.png")
