"""Train a GNN on batches of clusters, as Cluster-GCN does, with no METIS. The graph is random."""

import torch
from torch_geometric.data import Data
from torch_geometric.loader import ClusterLoader
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import stochastic_blockmodel_graph

from diconet_geo.loader import ClusterData

CLASSES, EACH = 8, 250

torch.manual_seed(0)
chances = 0.0005 + 0.03 * torch.eye(CLASSES)
edge_index = stochastic_blockmodel_graph([EACH] * CLASSES, chances)
y = torch.arange(CLASSES).repeat_interleave(EACH)
x = torch.eye(CLASSES)[y] + torch.randn(len(y), CLASSES)
data = Data(x=x, y=y, edge_index=edge_index, train_mask=torch.rand(len(y)) < 0.3)

loader = ClusterLoader(ClusterData(data, num_parts=32), batch_size=8, shuffle=True)
gnn = GraphSAGE(CLASSES, 32, num_layers=2, out_channels=CLASSES)
optimizer = torch.optim.Adam(gnn.parameters(), lr=0.01)
for _ in range(15):
    for batch in loader:
        optimizer.zero_grad()
        scores, known = gnn(batch.x, batch.edge_index), batch.train_mask
        torch.nn.functional.cross_entropy(scores[known], batch.y[known]).backward()
        optimizer.step()

is_right = gnn(data.x, data.edge_index).argmax(1) == data.y
print(f"accuracy on the unseen vertices: {is_right[~data.train_mask].float().mean():.1%}")
