FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY proxy proxy
COPY rules rules
RUN python -m venv /opt/turnguard \
    && /opt/turnguard/bin/pip install --no-cache-dir -c constraints.txt '.[postgres,prices]'

FROM python:3.13-slim
COPY --from=build /opt/turnguard /opt/turnguard
# A new volume takes its owner and mode from this folder.
RUN useradd --uid 10001 turnguard && install -d -o turnguard -m 700 /data
USER 10001
ENV PATH=/opt/turnguard/bin:$PATH TURNGUARD_DATA_DIR=/data
EXPOSE 8787 8788
ENTRYPOINT ["turnguard"]
CMD ["serve", "--host", "0.0.0.0"]
