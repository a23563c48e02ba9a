# Stages run in the project's root, so each must name this folder's params.yaml: a bare list would track the root's.
stages:
  plan:
    wdir: ..
    cmd: python -m stages dpc.plan
    deps: [ddp, stages]
    params:
      - dpc/params.yaml: []  # every key
    outs:
      - artifacts/dpc/plan: {persist: true}

  split:
    wdir: ..
    cmd: python -m stages dpc.split
    deps: [artifacts/dpc/plan/split.json, "${data.path}"]
    params: [{dpc/params.yaml: [data, protocol, learner.name, parallel.negatives]}]
    outs: [artifacts/dpc/data]

  backbones:
    wdir: ..
    cmd: python -m stages dpc.backbones
    deps: [artifacts/dpc/plan/backbones.json]
    params: [{dpc/params.yaml: [backbone, teacher.name, teacher.image_size, learner.name]}]
    outs: [artifacts/dpc/backbones]

  teacher:
    foreach: ${protocol.seeds}
    do:
      wdir: ..
      cmd: python -m stages dpc.teacher ${item}
      deps:
        - artifacts/dpc/plan/teacher.json
        - artifacts/dpc/data/shots/${item}.json
        - artifacts/dpc/backbones
      params: [{dpc/params.yaml: [protocol.name, teacher, learner.name, learner.schedule, learner.depth]}]
      outs: ["artifacts/dpc/teacher/${item}"]

  learner:
    foreach: ${protocol.seeds}
    do:
      wdir: ..
      cmd: python -m stages dpc.learner ${item}
      deps:
        - artifacts/dpc/plan/learner.json
        - artifacts/dpc/data/shots/${item}.json
        - artifacts/dpc/data/pools.json
        - artifacts/dpc/backbones
        - artifacts/dpc/teacher/${item}
      params: [{dpc/params.yaml: [protocol.name, learner]}]
      outs: ["artifacts/dpc/learner/${item}"]

  parallel:
    foreach: ${protocol.seeds}
    do:
      wdir: ..
      cmd: python -m stages dpc.parallel ${item}
      deps:
        - artifacts/dpc/plan/parallel.json
        - artifacts/dpc/data/shots/${item}.json
        - artifacts/dpc/data/negatives.json
        - artifacts/dpc/backbones
        - artifacts/dpc/teacher/${item}
        - artifacts/dpc/learner/${item}
      params: [{dpc/params.yaml: [protocol.name, learner.name, parallel]}]
      outs: ["artifacts/dpc/parallel/${item}"]

  features:
    foreach: ${protocol.seeds}
    do:
      wdir: ..
      cmd: python -m stages dpc.features ${item}
      deps:
        - artifacts/dpc/plan/features.json
        - artifacts/dpc/data/split.json
        - artifacts/dpc/backbones
        - artifacts/dpc/learner/${item}
        - artifacts/dpc/parallel/${item}
      params: [{dpc/params.yaml: [protocol.name, learner.name, collaboration.grid]}]
      outs: ["artifacts/dpc/features/${item}"]

  evaluate:
    wdir: ..
    cmd: python -m stages dpc.evaluate
    deps:
      - artifacts/dpc/plan/evaluate.json
      - artifacts/dpc/data/split.json
      - artifacts/dpc/backbones
      - artifacts/dpc/learner
      - artifacts/dpc/parallel
      - artifacts/dpc/features
    params: [{dpc/params.yaml: [data, protocol, backbone, teacher, learner, parallel, collaboration]}]
    metrics:
      - metrics/dpc.json: {cache: false}
    outs:
      - artifacts/dpc/model.safetensors
      - metrics/dpc_weights.csv: {cache: false}
      - metrics/dpc_loss: {cache: false}
