"""Train an encoder, DiCoNet as a pooling layer, and a head, end to end.

Each graph has as many marked points. The task is to tell whether they lie in one spot.
"""

import matplotlib.pyplot as plt
import networkx as nx
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_max_pool
from torch_geometric.utils import dense_to_sparse, to_networkx

from diconet_geo import DiCoNet

SIZE, WIDTH = 60, 32


def graph(in_a_spot: bool) -> Data:
    pos = torch.rand(SIZE, 2)
    apart = torch.cdist(pos, pos)
    marked = (apart[0] * in_a_spot + 0.5 * torch.rand(SIZE)).argsort().argsort() < SIZE // 5
    edges, _ = dense_to_sparse((apart < 0.22).fill_diagonal_(False))
    return Data(x=marked[:, None].float(), edge_index=edges, pos=pos, y=int(in_a_spot))


torch.manual_seed(0)
train, test = ([graph(number % 2 == 0) for number in range(count)] for count in (256, 128))
encoder, head = torch.nn.Linear(1, WIDTH), GCNConv(WIDTH, 2)
pool = DiCoNet.from_pretrained("partition", guide={"features": WIDTH, "rounds": 2})
optimizer = torch.optim.Adam(torch.nn.ModuleList([encoder, pool, head]).parameters(), 3e-3)


def classified(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    encoded = Batch(x=encoder(batch.x).relu(), edge_index=batch.edge_index, batch=batch.batch)
    tree = pool(encoded).hierarchy
    coarse = tree.at_level(ratio=0.25)
    scores = global_max_pool(head(coarse.x, coarse.edge_index), coarse.batch)
    return scores, tree.cluster(ratio=0.25)


print("epoch  accuracy on unseen graphs")
for epoch in range(1, 9):
    pool.train()
    for batch in DataLoader(train, 16, shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(classified(batch)[0], batch.y).backward()
        optimizer.step()
    pool.eval()
    scores, cluster = classified(batch := Batch.from_data_list(test))
    print(f"{epoch:5}  {(scores.argmax(1) == batch.y).float().mean():.0%}")

style = {"node_color": cluster[:SIZE], "node_size": 40 + 160 * test[0].x[:, 0], "cmap": "tab20"}
nx.draw(to_networkx(test[0], to_undirected=True), test[0].pos.numpy(), edge_color="0.8", **style)
plt.suptitle("The cells that one graph is pooled into; marked points are large")
plt.savefig("pooling.png", dpi=130)
