# yaml-language-server: $schema=template.schema.json
description: |
  Change one key of a JSON resource in a configured service.

  PATH is the resource, such as menus/admin. With --sync, that path gets a POST after the change.
params:
  service: string
  path: string
  key: string
  value: any
  method: {enum: [PUT, PATCH], default: PUT}
  sync: {default: null}
allowedTools: [http.read, http.write, http.send]
retryPolicy:
  network: {maxAttempts: 2}
  wrongTool: {action: block}
steps:
  - id: query-current
    tool: http.read
    with: {service: "{{ params.service }}", path: "{{ params.path }}", key: "{{ params.key }}"}
  - id: preview-diff
    diff: {new: "{{ params.value }}"}
  - id: confirm
    confirm: {}
  - id: modify
    tool: http.write
    with: {method: "{{ params.method }}"}
  - id: sync
    if: params.sync
    tool: http.send
    with: {service: "{{ params.service }}", path: "{{ params.sync }}"}
