# Each stage lists the code that it imports; tests/test_dependencies.py holds the lists to that.
# No stage lists `runtime`, which changes no result.
stages:
  download:
    cmd: python -m stages.download
    deps: [stages/download.py, stages/layout.py, ddp, "${data.path}"]
    params: [data]
    outs: [artifacts/data]

  split:
    cmd: python -m stages.split
    deps: [stages/split.py, stages/layout.py, ddp, artifacts/data/index.json]
    params: [scenario]
    outs: [artifacts/split.json, artifacts/prompts/t0.safetensors, artifacts/statistics/t0.safetensors]

  backbone:
    cmd: python -m stages.backbone
    deps: [stages/backbone.py, stages/layout.py, ddp]
    params: [backbone]
    outs:
      - artifacts/backbone.safetensors: {push: false}
      - artifacts/backbone.json

  encode:
    cmd: python -m stages.encode
    deps: [stages/encode.py, stages/layout.py, stages/session.py, stages/resume.py, stages/launch.py, stages/worker.py,
           ddp,
           artifacts/data/index.json, artifacts/backbone.safetensors]
    params: [prompts.visual, prompts.blocks, prompts.attach, train.augment]
    outs:
      - artifacts/features: {push: false}

  statistics:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages.statistics ${key} ${item}
      deps: [stages/statistics.py, stages/layout.py, stages/session.py, stages/resume.py, stages/launch.py, stages/worker.py,
             ddp,
             artifacts/data/index.json, artifacts/split.json, artifacts/backbone.safetensors, artifacts/features,
             "artifacts/statistics/${item}.safetensors"]
      params: [prompts.visual, prompts.blocks, prompts.attach, train.augment]
      outs: ["artifacts/statistics/${key}.safetensors"]

  train:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages.train ${key} ${item}
      deps: [stages/train.py, stages/layout.py, stages/session.py, stages/resume.py, stages/launch.py, stages/worker.py,
             ddp,
             artifacts/data/index.json, artifacts/split.json, artifacts/backbone.safetensors, artifacts/features,
             "artifacts/prompts/${item}.safetensors", "artifacts/statistics/${key}.safetensors"]
      params: [prompts, train]
      outs: ["artifacts/prompts/${key}.safetensors", "artifacts/losses/${key}.csv"]

  infer:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages.infer ${key}
      deps: [stages/infer.py, stages/layout.py, stages/session.py, stages/resume.py, stages/launch.py, stages/worker.py,
             ddp,
             artifacts/data/index.json, artifacts/backbone.safetensors, artifacts/features,
             "artifacts/prompts/${key}.safetensors"]
      params: [prompts, train.augment]
      outs: ["artifacts/similarities/${key}.npz"]

  gate:
    cmd: python -m stages.gate
    deps: [stages/gate.py, stages/layout.py, stages/session.py, stages/resume.py, stages/launch.py, stages/worker.py,
           ddp,
           artifacts/data/index.json, artifacts/split.json, artifacts/backbone.safetensors, artifacts/features,
           artifacts/statistics]
    params: [gate.enabled, gate.ridge, gate.blend, prompts.visual, prompts.blocks, prompts.attach, train.augment]
    outs: [artifacts/gate]

  package:
    cmd: python -m stages.package
    deps: [stages/package.py, stages/layout.py, ddp,
           artifacts/split.json, artifacts/backbone.json, artifacts/prompts, artifacts/statistics]
    params: [data, scenario, backbone, prompts, train, pcd, gate]
    outs: [artifacts/model.safetensors]

  evaluate:
    cmd: python -m stages.evaluate
    deps: [stages/evaluate.py, stages/results.py, stages/layout.py, ddp,
           artifacts/data/index.json, artifacts/split.json, artifacts/similarities, artifacts/gate, artifacts/losses]
    params: [pcd, gate]
    metrics:
      - metrics/summary.json: {cache: false}
    outs:
      - metrics/per_task.csv: {cache: false}
      - metrics/per_class.csv: {cache: false}
      - metrics/pcd_sweep.csv: {cache: false}
      - metrics/loss: {cache: false}

  visuals:
    cmd: python -m stages.visuals
    deps: [stages/visuals.py, stages/layout.py, stages/session.py, stages/resume.py,
           ddp,
           artifacts/data/index.json, artifacts/split.json, artifacts/backbone.safetensors, artifacts/features,
           artifacts/prompts, artifacts/similarities]
    params: [prompts, train.augment]
    outs: [artifacts/visuals.json]

  report:
    cmd: python -m stages.report
    deps: [stages/report.py, stages/results.py, stages/layout.py, ddp,
           artifacts/data/index.json, artifacts/split.json, artifacts/backbone.json, artifacts/similarities,
           artifacts/gate, artifacts/visuals.json]
    params: [data, scenario, prompts, train, pcd, gate]
    outs: [metrics/report.html]

plots:
  - mAP:
      x: task
      y: {metrics/per_task.csv: [mAP]}
      y_label: mAP
  - F1:
      x: task
      y: {metrics/per_task.csv: [CF1, OF1]}
      y_label: F1
  - metrics/per_class.csv: {template: bar_horizontal, x: AP, y: class, title: AP after the last task}
  - metrics/pcd_sweep.csv: {template: scatter, x: tau_max, y: avg_OF1, title: "PCD sweep, a point for each gamma"}
  - metrics/loss: {x: epoch, y: loss}
