"""Figures from the DDP paper's Tables 1, 2, A.1 and A.2: last mAP, CF1 and OF1, and average mAP."""

PUBLISHED: dict[tuple[str, str], dict[str, tuple[float, float, float, float]]] = {
    ("voc", "B0-C4"): {
        "DDP": (90.2, 76.9, 80.8, 94.8),
        "MULTI-LANE": (88.8, 74.8, 69.9, 93.5),
        "CODA-Prompt": (84.0, 65.5, 62.1, 90.3),
        "DualPrompt": (83.4, 60.6, 58.9, 89.9),
        "RebLL": (85.1, 72.6, 75.8, 91.4),
    },
    ("voc", "B10-C2"): {
        "DDP": (88.7, 74.8, 76.4, 93.5),
        "MULTI-LANE": (88.0, 63.8, 49.4, 93.0),
        "CODA-Prompt": (83.4, 59.8, 54.0, 89.1),
        "DualPrompt": (83.0, 57.5, 52.2, 88.5),
        "RebLL": (80.9, 64.1, 66.1, 88.8),
    },
    ("voc", "B5-C3"): {
        "DDP": (88.2, 77.1, 80.5, 93.0),
        "MULTI-LANE": (87.1, 66.9, 56.8, 92.1),
        "RebLL": (79.4, 64.6, 66.9, 87.7),
    },
    ("voc", "B4-C2"): {
        "DDP": (83.6, 72.5, 74.4, 90.8),
        "MULTI-LANE": (82.1, 43.2, 36.1, 89.8),
        "RebLL": (73.1, 57.2, 60.0, 84.6),
    },
    ("coco", "B40-C10"): {"DDP": (81.3, 71.5, 71.6, 84.2), "RebLL": (72.5, 60.7, 64.9, 76.4)},
    ("coco", "B0-C10"): {"DDP": (78.5, 69.0, 70.3, 84.1), "RebLL": (70.4, 60.9, 63.8, 77.2)},
    ("coco", "B20-C4"): {
        "DDP": (73.3, 56.9, 57.0, 78.8),
        "MULTI-LANE": (71.0, 50.8, 40.6, 76.3),
        "RebLL": (60.1, 51.3, 49.2, 69.2),
    },
    ("coco", "B0-C5"): {
        "DDP": (73.7, 60.0, 60.7, 80.2),
        "MULTI-LANE": (70.5, 52.5, 43.3, 76.3),
        "RebLL": (63.5, 53.5, 51.9, 71.7),
    },
}
# Classes, training images and evaluation images. COCO's are often given without the unannotated images.
SIZES = {"voc": [(20, 5011, 4952)], "coco": [(80, 82783, 40504), (80, 82081, 40137), (80, 82081, 40504)]}
