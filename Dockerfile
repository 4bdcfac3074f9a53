FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE NOTICE /source/
COPY src /source/src
RUN python -m venv /opt/secjev && /opt/secjev/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/secjev /opt/secjev
RUN useradd --uid 10001 --create-home secjev
USER 10001
ENV PATH=/opt/secjev/bin:$PATH
EXPOSE 8000
# Unlike urllib, http.client ignores HTTP_PROXY.
HEALTHCHECK --start-period=10s CMD ["python", "-c", "import http.client as web; c = web.HTTPConnection('127.0.0.1:8000', timeout=2); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# Other machines can reach a container, so the server refuses to start without SECJEV_API_KEY.
ENTRYPOINT ["secjev"]
CMD ["serve", "--host", "0.0.0.0"]
