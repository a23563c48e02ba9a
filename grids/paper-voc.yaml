# The DDP paper's VOC tables (2 and A.2). It wants CLIP's weights and a GPU.
data: voc2007
backbone: clip-b16
recipe: paper
scenarios: [B0-C4, B10-C2, B5-C3, B4-C2]
seeds: [0, 1, 2]
methods: [plain, pcd, gated]
