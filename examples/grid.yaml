# An added method beside DDP and a baseline, on top of params.yaml. Register `nearest` first: see docs/researcher-guide.md.
orders: [sorted, 1]
methods: [nearest, heads, pcd, gated]
