# The DDP paper's COCO tables (1 and A.1). It wants CLIP's weights and a GPU.
data: coco2014
backbone: clip-b16
recipe: paper
scenarios: [B40-C10, B0-C10, B20-C4, B0-C5]
seeds: [0]
methods: [plain, pcd, gated]
