# yaml-language-server: $schema=template.schema.json
description: |
  Give a user one permission in a configured service, or take it away with --revoke.

  It changes the list at KEY in the resource COLLECTION/USER. With --sync, that path gets a POST after the change.
params:
  service: string
  user: string
  permission: string
  revoke: {type: boolean, default: false}
  collection: {default: users}
  key: {default: permissions}
  method: {enum: [PUT, PATCH], default: PUT}
  sync: {default: null}
allowedTools: [http.read, http.write, http.send]
retryPolicy:
  network: {maxAttempts: 2}
  wrongTool: {action: block}
steps:
  - id: query-current
    tool: http.read
    with:
      service: "{{ params.service }}"
      path: ["{{ params.collection }}", "{{ params.user }}"]
      key: "{{ params.key }}"
      item: "{{ params.permission }}"
  - id: preview-diff
    diff: {new: "{{ not params.revoke }}"}
  - id: confirm
    confirm: {}
  - id: modify
    tool: http.write
    with: {method: "{{ params.method }}"}
  - id: sync
    if: params.sync
    tool: http.send
    with: {service: "{{ params.service }}", path: "{{ params.sync }}"}
