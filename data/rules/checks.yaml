# The built-in rules. docs/rules.md explains each key, and how to change or add to them.
rules:
  - id: secret
    title: Secret in the code
    advice: Remove it and read it from the environment. If it was ever pushed, revoke it.
    severity: high
    secret: true

  - id: conflict-marker
    title: Conflict marker
    advice: Finish resolving the conflict.
    severity: high
    everywhere: true
    # Not the line of equals signs, which is also a heading's underline.
    pattern: '^<{7}(?: |$)|^>{7} [^\s>]'

  - id: credentials-file
    title: A file that usually holds credentials
    advice: Keep it out of the repository, and list it in .gitignore.
    severity: high
    status: [A, C, R]
    paths:
      [.env, .env.local, .env.prod, .env.production, .netrc, .pgpass, .pypirc, .git-credentials,
       id_rsa, id_dsa, id_ecdsa, id_ed25519, '*.p12', '*.pfx', '*.jks', '*.tfstate',
       '**/.aws/credentials']
    except_paths: ['**/.env/**']

  - id: bidi-control
    title: Invisible character that reorders text
    advice: It can make code read differently from how it runs. Write it as an escape.
    severity: high
    pattern: '[\u202d\u202e\u2066-\u2068]'
    except_paths: ['*.po', '*.md', '*.txt', '*.json', '*.xml', '*.xlf', '*.strings', '*.properties']

  - id: debug-python
    title: Debugger left in
    advice: Remove it before merging.
    paths: ['*.py']
    pattern: '^\s*(?:import i?pu?db; *)?(?:breakpoint|i?pu?db\.set_trace)\(\)'

  - id: debug-javascript
    title: Debugger left in
    advice: Remove it before merging.
    paths: &javascript ['*.js', '*.jsx', '*.mjs', '*.cjs', '*.ts', '*.tsx', '*.vue', '*.svelte']
    pattern: '^\s*debugger\s*(?:;|$)'

  - id: debug-ruby
    title: Debugger left in
    advice: Remove it before merging.
    paths: ['*.rb']
    pattern: '^\s*(?:binding\.(?:pry|irb)|byebug)\b'

  - id: debug-php
    title: Debug output left in
    advice: Remove it before merging.
    paths: ['*.php']
    pattern: '^\s*(?:var_dump|dd)\('

  - id: debug-rust
    title: Debug output left in
    advice: Remove it before merging.
    paths: ['*.rs']
    pattern: '\bdbg!\('
    unless: '^\s*//'

  - id: console-log
    title: Debug output left in
    advice: Remove it, or use the project's logger.
    severity: low
    paths: *javascript
    except_paths: [scripts/, bin/, examples/, cli/, 'cli.*']
    pattern: '^\s*console\.(?:log|debug)\('

  - id: focused-test
    title: Only this test will run
    advice: Remove .only, or the other tests are skipped.
    paths: *javascript
    pattern: '^\s*(?:describe|it|test)\.only\('

  - id: tls-off
    title: Certificate checks switched off
    advice: Trust the private certificate authority instead.
    paths: ['*.py', '*.go', '*.js', '*.mjs', '*.ts']
    except_paths: [test/, tests/, 'test_*', '*_test.*', '*.test.*', '*.spec.*']
    pattern: '(?:[(,] ?|^\s+)verify=False[,)]|InsecureSkipVerify: +true|rejectUnauthorized: false'
    unless: '^\s*(?:#|//|\*|>>>)|`'

  - id: destructive-sql
    title: This statement destroys data
    advice: Check that nothing still reads it, and that there is a backup.
    paths: ['*.sql']
    except_paths: ['*down.sql', test/, tests/]
    pattern: '(?i)^\s*(?:drop (?:table|database|schema)|truncate|alter table \S+ drop column)\b'
    unless: '(?i)drop table if exists'

  - id: pipeline
    title: The CI pipeline changes
    advice: It runs with the project's credentials, so read it closely.
    severity: low
    status: [A, C, D, M, R, T]
    paths: [/.gitlab-ci.yml, /.github/workflows/, /Jenkinsfile]

  - id: review-settings
    title: The repository's review rules change
    advice: They take effect once this is merged. Check that they hide nothing from later reviews.
    everywhere: true
    status: [A, C, D, M, R, T]
    paths: [/.nodbot.toml]

  - id: stray-file
    title: A file that is usually committed by accident
    advice: Remove it, and list it in .gitignore.
    severity: low
    status: [A]
    paths: [.DS_Store, Thumbs.db, '*.pyc', '*.swp', '*.orig', '*.rej', nohup.out]

  - id: program-file
    title: A compiled program or an archive
    advice: Nobody can review it. Build it, or fetch it from a registry.
    status: [A]
    paths: ['*.exe', '*.dll', '*.so', '*.dylib', '*.jar', '*.war', '*.zip', '*.tar.gz', '*.tgz', '*.7z']
    except_paths: [gradle-wrapper.jar, maven-wrapper.jar, test/, tests/, testdata/, fixtures/]

  - id: large-change
    title: More than 1,000 lines added to one file
    advice: If a tool made it, list it as generated. Otherwise consider splitting the change.
    severity: low
    added_over: 1000
