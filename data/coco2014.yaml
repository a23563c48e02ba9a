# MS-COCO 2014 (Lin et al.), 20 GB and as much again unpacked. The URLs of an archive are tried in order.
# images.cocodataset.org has no valid certificate, hence plain HTTP there; the checksums guard the content.
classes: 80
benchmark: coco
archives:
  - name: annotations_trainval2014.zip
    checksum: sha256:031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009
    urls:
      - https://s3.amazonaws.com/images.cocodataset.org/annotations/annotations_trainval2014.zip
      - http://images.cocodataset.org/annotations/annotations_trainval2014.zip
  - name: train2014.zip
    checksum: sha256:ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775
    urls:
      - https://s3.amazonaws.com/images.cocodataset.org/zips/train2014.zip
      - http://images.cocodataset.org/zips/train2014.zip
  - name: val2014.zip
    checksum: sha256:fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0
    urls:
      - https://s3.amazonaws.com/images.cocodataset.org/zips/val2014.zip
      - http://images.cocodataset.org/zips/val2014.zip
