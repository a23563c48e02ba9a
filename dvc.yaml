# The paper's chain:  download → split → train@t1 → train@t2 → …    each task adds to the last one's prompts
#                                         ↓          ↓
#                                       infer@t1   infer@t2   …    similarities, cached
#                                         ↓          ↓
#                                            evaluate              PCD and the metrics, in seconds
#
# In a `foreach` over the tasks, ${key} is the task, such as t2, and ${item} is the task before it, such as t1.
# No stage lists code. `plan` writes a digest of the code that each later stage can reach, and they depend on those.
# Of `runtime`, only `precision` reruns anything costly. It does so as it is written, and `auto` is the same everywhere.
# A dep is a whole output, never a file inside `artifacts/data`: DVC's experiments fail on those in a fresh clone.

stages:
  plan:
    cmd: python -m stages plan
    deps: [ddp, stages]
    params:
      - params.yaml: []  # every key
    outs:
      # `persist` keeps DVC from restoring this stage without running it: it also removes other scenarios' files.
      - artifacts/plan: {persist: true}
      - artifacts/not-run  # which dpc/dvc.lock needs

  download:
    cmd: python -m stages download
    deps:  # `ddp configure` adds the places of images that lie behind a table or a link
      - artifacts/plan/download.json
      - ${data.path}
    params: [data]
    outs: [artifacts/data]

  split:
    cmd: python -m stages split
    deps: [artifacts/plan/split.json, artifacts/data]
    params: [scenario]
    outs:
      - artifacts/split.json
      - artifacts/training  # all that learning may know of the data
      - artifacts/prompts/t0.safetensors
      - artifacts/statistics/t0.safetensors
      - artifacts/learned/t0

  backbone:
    cmd: python -m stages backbone
    deps:  # `ddp configure` adds any local weights
      - artifacts/plan/backbone.json
    params: [backbone]
    outs: [artifacts/backbone.safetensors, artifacts/partner.safetensors, artifacts/backbone.json]

  encode:
    cmd: python -m stages encode
    deps: [artifacts/plan/encode.json, artifacts/data, artifacts/backbone.safetensors, artifacts/partner.safetensors]
    params: [backbone, prompts.enabled, prompts.visual, prompts.blocks, prompts.attach, train.augment, runtime.precision]
    outs: [artifacts/features]

  # DVC runs stages in this order, each after those that it needs. With `infer` ahead of `train`, a task is scored as
  # soon as it is trained, and `ddp progress` can show its figures.
  infer:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages infer ${key}
      deps:
        - artifacts/plan/infer.json
        - artifacts/data
        - artifacts/backbone.safetensors
        - artifacts/features
        - artifacts/prompts/${key}.safetensors
      params: [prompts]
      outs:
        - artifacts/similarities/${key}.npz
        - artifacts/environment/infer@${key}.json

  statistics:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages statistics ${key} ${item}
      deps:
        - artifacts/plan/statistics.json
        - artifacts/training
        - artifacts/backbone.safetensors
        - artifacts/partner.safetensors
        - artifacts/features
        - artifacts/statistics/${item}.safetensors
      params: [train.start]
      outs:
        - artifacts/statistics/${key}.safetensors
        - artifacts/starts/${key}.safetensors
        - artifacts/environment/statistics@${key}.json

  train:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages train ${key} ${item}
      deps:
        - artifacts/plan/train.json
        - artifacts/training
        - artifacts/backbone.safetensors
        - artifacts/features
        - artifacts/prompts/${item}.safetensors
        - artifacts/starts/${key}.safetensors
      params: [prompts, train]
      outs:
        - artifacts/prompts/${key}.safetensors
        - artifacts/losses/${key}.csv
        - artifacts/environment/train@${key}.json

  gate:
    cmd: python -m stages gate
    deps:
      - artifacts/plan/gate.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.safetensors
      - artifacts/partner.safetensors
      - artifacts/features
      - artifacts/statistics
    params: [gate.enabled, gate.ridge, gate.blend, gate.partner_blend]
    outs: [artifacts/gate, artifacts/environment/gate.json]

  # The baselines, the rivals and any added methods. Those that are off cost nothing, and a change to one reruns no other.
  learn:
    foreach: ${scenario.tasks}
    do:
      cmd: python -m stages learn ${key} ${item}
      deps:
        - artifacts/plan/learn.json  # with the sections of added methods
        - artifacts/training
        - artifacts/backbone.safetensors
        - artifacts/partner.safetensors
        - artifacts/features
        - artifacts/learned/${item}
      params: &methods [names, zero_shot, heads, finetune, distill, pseudo, small_replay, replay, analytic, joint, l2p, dualprompt, coda, multilane]
      outs:
        - artifacts/learned/${key}

  methods:
    cmd: python -m stages methods
    deps:
      - artifacts/plan/methods.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.safetensors
      - artifacts/partner.safetensors
      - artifacts/features
      - artifacts/learned
    params: *methods
    outs: [artifacts/methods]

  evaluate:
    cmd: python -m stages evaluate
    deps:
      - artifacts/plan/evaluate.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.json
      - artifacts/similarities
      - artifacts/gate
      - artifacts/methods
      - artifacts/losses
      - artifacts/environment
    params: [prompts.enabled, pcd, gate]
    metrics:
      - metrics/summary.json: {cache: false}
    outs:
      - metrics/per_task.csv: {cache: false}
      - metrics/per_class.csv: {cache: false}
      - metrics/ap_matrix.csv: {cache: false}
      - metrics/pcd_sweep.csv: {cache: false}
      - metrics/environment.json: {cache: false}
      - metrics/curves.csv: {cache: false}
      - metrics/loss.csv: {cache: false}
      - metrics/loss: {cache: false}

  package:
    cmd: python -m stages package
    deps:
      - artifacts/plan/package.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.json
      - artifacts/prompts
      - artifacts/statistics
      - artifacts/methods
      - artifacts/environment
      - metrics/summary.json  # for the chosen settings
    params: [data, scenario, backbone, prompts, train, pcd, gate, names]
    outs: [artifacts/model.safetensors]

  visuals:
    cmd: python -m stages visuals
    deps:
      - artifacts/plan/visuals.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.safetensors
      - artifacts/features
      - artifacts/prompts
      - artifacts/similarities
    params: [prompts]
    outs: [artifacts/visuals.json]

  report:
    cmd: python -m stages report
    deps:
      - artifacts/plan/report.json
      - artifacts/data
      - artifacts/split.json
      - artifacts/backbone.json
      - artifacts/similarities
      - artifacts/gate
      - artifacts/methods
      - artifacts/environment
      - artifacts/visuals.json
      - metrics/summary.json
    params: [data, scenario, backbone, prompts, train, pcd, gate]
    outs: [metrics/report.html]

plots:  # with a colour for each method, and a kind of line for each revision
  - mAP: {template: metrics/by_method.json, x: task, y: {metrics/curves.csv: mAP}}
  - CF1: {template: metrics/by_method.json, x: task, y: {metrics/curves.csv: CF1}}
  - OF1: {template: metrics/by_method.json, x: task, y: {metrics/curves.csv: OF1}}
  - loss: {template: metrics/by_method.json, x: epoch, y: {metrics/loss.csv: loss}}
