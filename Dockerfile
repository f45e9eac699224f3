FROM python:3.13-slim

WORKDIR /src
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && useradd --system --uid 10001 --home-dir /data --create-home truant

USER 10001
WORKDIR /data
ENV TRUANT_DATA_DIR=/data
EXPOSE 8000
CMD ["truant", "serve", "--bind", "0.0.0.0:8000"]
