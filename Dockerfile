FROM python:3.14-slim AS build
RUN apt-get update && apt-get install --yes --no-install-recommends g++
# Or hnswlib is compiled for this machine's processor, and crashes on older ones.
ENV HNSWLIB_NO_NATIVE=1 PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/fyke
WORKDIR /source
COPY . .
RUN /opt/fyke/bin/pip install --constraint constraints.txt '.[s3]'

FROM python:3.14-slim
COPY --from=build /opt/fyke /opt/fyke
RUN useradd --create-home fyke && install --directory --owner fyke /data
USER fyke
WORKDIR /data
# The compiled kernels are kept with the data, so that only the first start waits for them.
ENV PATH=/opt/fyke/bin:$PATH FYKE_DATA=/data NUMBA_CACHE_DIR=/data/kernels
VOLUME /data
EXPOSE 8700
ENTRYPOINT ["fyke"]
CMD ["--help"]
