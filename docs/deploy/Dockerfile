# From the checkout's root: docker build -t nodbot -f docs/deploy/Dockerfile .
FROM python:3.12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md LICENSE /src/
COPY bot /src/bot
COPY handlers /src/handlers
COPY workflows /src/workflows
COPY data /src/data
RUN pip install --no-cache-dir '/src[cluster]' && rm -rf /src

RUN useradd --uid 10001 --home-dir /var/lib/nodbot nodbot \
    && install -d -m 700 -o nodbot -g nodbot /var/lib/nodbot
USER nodbot
WORKDIR /var/lib/nodbot
VOLUME /var/lib/nodbot
ENV NODBOT_CONFIG=/etc/nodbot/nodbot.toml NODBOT_STATE=/var/lib/nodbot

EXPOSE 8765
# A worker has no web server: start it with --no-healthcheck.
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["nodbot"]
CMD ["serve"]
