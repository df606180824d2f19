# Files that no model reads. They are named as not reviewed, and still searched for secrets and
# conflict markers.
lock:
  - '*.lock'
  - '*.lockb'
  - '*.lockfile'
  - .terraform.lock.hcl
  - Package.resolved
  - go.sum
  - go.work.sum
  - npm-shrinkwrap.json
  - package-lock.json
  - packages.lock.json
  - pnpm-lock.yaml
  - pylock.toml

generated:
  - '*.min.js'
  - '*.min.css'
  - '*.js.map'
  - '*.css.map'
  - '*.pb.go'
  - '*.pb.cc'
  - '*.pb.h'
  - '*_pb2.py'
  - '*_pb2.pyi'
  - '*_pb2_grpc.py'
  - '*.g.dart'
  - '*.Designer.cs'
  - '*.generated.*'
  - __generated__/
  - node_modules/
