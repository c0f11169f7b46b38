# The operator's image. See docs/install.md.
ARG PYTHON=3.11

# The full image has git and a compiler, which a third party's plugin may need.
FROM python:${PYTHON} AS build
ARG PLUGINS="./plugins/volcano ./plugins/yunikorn ./plugins/scheduler_plugins ./plugins/kueue ./plugins/kai ./plugins/webhook"
# Anything that pip installs, with spaces between: git URLs, names, or folders under plugins/.
ARG EXTRA_PLUGINS=""
COPY . /src
WORKDIR /src
RUN python -m venv /venv
RUN /venv/bin/pip install . $PLUGINS $EXTRA_PLUGINS
# pip stays, for the init container that adds plugins.
RUN /venv/bin/pip uninstall --yes setuptools

FROM python:${PYTHON}-slim
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot. The operator writes no file, so the root can be read-only.
USER 65532:65532
EXPOSE 8080 8082
ENTRYPOINT ["rayop"]
CMD ["run"]
