# Label Studio on PostgreSQL, with the backend beside it. Put the variables in a file called .env.
#
# 1. Set POSTGRES_PASSWORD and run `docker compose up -d`. At http://localhost:8080, sign up, make a
#    project and a Personal Access Token.
# 2. Set LABEL_STUDIO_API_KEY, PROJECT and INFLUSUB_PASSWORD, and run `docker compose --profile learn up -d`.
#    The status page is at http://localhost:9090; the user name is influsub.
#
# The backend is built with torch, which is large. If your tasks hold no images and one text encoder will do,
# you can set EXTRAS=label-studio to leave it out.
#
# Label Studio keeps its stock protection here, so the backend polls. To let it connect, uncomment the two
# settings below: they allow Label Studio's users to make it call any address on your network.
services:
  database:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, -U, postgres]
      interval: 5s
    volumes:
      - database:/var/lib/postgresql/data

  label-studio:
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    environment:
      DJANGO_DB: default
      POSTGRE_HOST: database
      POSTGRE_PORT: "5432"
      POSTGRE_NAME: postgres
      POSTGRE_USER: postgres
      POSTGRE_PASSWORD: ${POSTGRES_PASSWORD}
      # ML_BLOCK_LOCAL_IP: "false"
      # SSRF_PROTECTION_ENABLED: "false"
    networks:
      default:
        aliases: [studio.internal]
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - label-studio:/label-studio/data

  influsub:
    profiles: [learn]
    build:
      context: ../..
      dockerfile: integrations/label_studio/Dockerfile
      args:
        EXTRAS: ${EXTRAS:-label-studio,encoders}
    restart: unless-stopped  # it exits if Label Studio is not up yet
    depends_on: [label-studio]
    command:
      - serve
      - --url=http://studio.internal:8080
      - --link-url=http://localhost:8080
      - --project=${PROJECT:-1}
      - --host=0.0.0.0
      - --public-url=http://influsub.internal:9090
    environment:
      LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:-}
      INFLUSUB_PASSWORD: ${INFLUSUB_PASSWORD:-}
    networks:
      default:
        aliases: [influsub.internal]  # Label Studio takes no webhook address without a dot
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - influsub:/state

volumes:
  database:
  label-studio:
  influsub:
