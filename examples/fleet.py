"""Plan a day of deliveries with opening hours, two depots, vans and bikes, and draw it."""

import numpy as np
from matplotlib.figure import Figure

from diconet_geo import DiCoNet, Vehicle

rng = np.random.default_rng(0)
km, parcels = rng.uniform(0, 30, (42, 2)), rng.integers(1, 10, 42)
hours = rng.choice(["08:00-10:00", "10:00-13:00", "13:00-16:00", "08:00-16:00"], 42)
km[:2], parcels[:2], hours[:2] = [[10, 10], [22, 20]], 0, "07:00-18:00"  # the depots
prizes = np.where(rng.random(42) < 0.2, 4, np.inf)  # some stops may wait until tomorrow

van = Vehicle(count=3, capacity=80, depot=0, fixed_cost=30, max_duration="8h")
bike = Vehicle(count=2, capacity=25, depot=1, end=None, rate=0.3, max_distance=35)
plan = DiCoNet.from_pretrained("cvrp").solve(
    km, demand=parcels, windows=hours, service=10, speed=20, prizes=prizes, fleet=[van, bike]
)

print(plan)
for route, vehicle, minutes in zip(plan.routes, plan.vehicles, plan.arrivals):
    first = f"{minutes[0] // 60:02.0f}:{minutes[0] % 60 // 1:02.0f}"
    print(f"{['van', 'bike'][vehicle]:4} from {first}: {route.tolist()}")

figure = Figure(figsize=(13, 6), layout="constrained")
plan.plot(figure.add_subplot(121))
plan.plot_schedule(figure.add_subplot(122))
figure.savefig("fleet.png")
