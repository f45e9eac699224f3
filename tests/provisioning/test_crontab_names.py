import pytest

from provisioning.importers.crontab import wrap_crontab
from provisioning.importers.crontab_file import CrontabError


def names(text, system=False):
    wrapped = wrap_crontab(text, now=1_800_000_000, system=system)
    return [task.name for task in wrapped.declarations]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ('PGPASSWORD="one two three" pg_dump shop', "pg_dump"),
        ("cd /app && python3 manage.py send_digest", "send_digest"),
        ("sudo -iu postgres /opt/vacuum.sh", "vacuum"),
        ("nice -n 19 ionice -c 3 timeout -k 5 10m flock -w 5 /tmp/l /opt/dump", "dump"),
        ("flock /tmp/l -c 'cd /srv; ./mirror.pl'", "mirror"),
        ("su - deploy -c 'cd /srv/shop && npm run cleanup'", "shop-cleanup"),
        ("/bin/bash -l -c 'cd /app && bundle exec rake db:trim[30] --silent'", "db-trim"),
        ("if [ -x /opt/a ]; then /opt/rotate.sh; fi", "rotate"),
        ("for db in a b; do /opt/dump.sh $db; done", "dump"),
        ("perl -e 'sleep rand(60)' && certbot -q renew", "certbot-renew"),
        ("mountpoint -q /mnt/nas && rsync -a /srv/photos /mnt/nas", "rsync-photos"),
        ("git pull && ./deploy.sh", "deploy"),
        ("docker compose -f a.yml exec -T -e A=b web php artisan mail:send", "mail-send"),
        ("docker run --rm -v /a:/b certbot/certbot:v2 renew", "certbot-renew"),
        ("$PYTHON -u $APP/fetch_rates.py", "fetch_rates"),
        ("python -m shop.reports.weekly", "reports-weekly"),
        ("node /srv/invoicer/dist/index.js", "invoicer-index"),
        ("find /var/backups -mtime +30 -delete", "find-delete-backups"),
        ("curl -f https://shop.example/api/cron/purge-carts?key=abc", "curl-purge-carts"),
        ("curl -H 'X-Cron-Secret: abc' https://shop.example/raffle", "curl-raffle"),
        ("curl -d 'a=b&apiKey=abc' https://shop.example/raffle", "curl-raffle"),
        ("/opt/snapshot.sh hourly", "snapshot-hourly"),
        ("/opt/sauvegarde-été.sh", "sauvegarde-ete"),
        ("/root/blog-ssl/update.sh", "blog-ssl-update"),
        ("echo 3 > /proc/sys/vm/drop_caches", "echo-drop_caches"),
        ("rm /srv/crawl.log", "rm-crawl-log"),
        ("npm run db:dumpSQL", "db-dumpSQL"),
        ("certbot --nginx renew", "certbot-renew"),
        ("tar czf out/wiki_$(date).tgz wiki", "tar-wiki"),
        ('eval "$(rbenv init -)"; ruby feed.rb', "feed"),
        ("cd /srv/wiki && yarn start --release", "wiki-yarn-start"),
        ("/srv/hr/cli.php /srv/config.php UpdateOrderStatus", "hr-UpdateOrderStatus"),
        (". /app/env.sh && python -m etl.main --mode new", "etl-new"),
        ('sh -c "torrents -l | grep 100% | wc"', "torrents"),
        ("'/opt/my tools/weekly report.sh'", "weekly-report"),
        ("$JOB", "job"),
        ("/opt/wiki/backup.sh", "wiki-backup"),
        ("cd /srv/wiki && git pull", "wiki-git-pull"),
        ("/opt/update_bot.sh > /var/log/bot", "update_bot"),
        ("make cron -f /srv/atlas/Makefile", "atlas-make-cron"),
        ("/srv/rates/.venv/bin/python main.py", "rates-main"),
        ("python /app/main.py | logger -t prices", "prices-main"),
        ("python /home/tides/main.py", "tides-main-daily"),
        ("python /app/main.py", "main-daily"),
        ("python -c 'from shop.mail import send_receipts; send_receipts()'", "send_receipts"),
        ("java -jar /opt/ledger-1.4.0-SNAPSHOT.jar", "ledger"),
        ("dokku --rm run shop python manage.py expire_carts", "expire_carts"),
        ("tmux new -d -s work 'python /srv/trader.py'", "trader"),
        ("/opt/cronwrap.sh /opt/tally", "tally"),
        ("python manage.py runscript fix_totals", "fix_totals"),
        ("curl -f $SITE/api/send-reminders", "curl-send-reminders"),
        ("curl 'localhost/index.php?task=newsletter&key=abc'", "curl-newsletter"),
        ("curl https://dyn.example/update?token=abc", "curl-dyn-update"),
        ("cd /srv/wiki && curl $URL", "curl-wiki"),
        ("echo 'Still alive!' >> /var/log/cron.log", "echo-alive"),
        ("sync; echo 1 > /proc/sys/vm/drop_caches", "echo-drop_caches"),
        ("cat /dev/null > /var/log/access.log", "truncate-access"),
        ("find /var/log -name '*.gz' -delete", "find-delete-log"),
        ("pkill -f chromium", "pkill-chromium"),
        ("nginx -s reload", "nginx-reload"),
        ("/sbin/shutdown -r now", "reboot"),
        ("su app -c '~/kiosk/script/init.sh'", "kiosk-init"),
        ("/srv/atlas/docker/digest.sh", "atlas-digest"),
        ("cd /srv/backup && ./backup.sh > /var/log/backup-wiki.log", "backup-wiki"),
        ("cd /var/www && php artisan schedule:run", "artisan-schedule-run"),
        ("python main.py  # tide tables", "tide-tables-main"),
        ("/home/tides/update.sh", "tides-update"),
        ("%USER certbot renew", "certbot-renew"),
        ("php <root>/cron/tally.php >> {{ logs }}/cron.log", "tally"),
        ("env $(cat .env | xargs) ./tally", "tally"),
        ("rvm use 3.2 && bundle install && bundle exec rake db:trim", "db-trim"),
        ("/opt/with-lock bundle exec rake db:trim", "db-trim"),
        ("/opt/shopctl expire-tokens", "shopctl-expire-tokens"),
        ("/opt/shopctl run fetch-odds", "shopctl-fetch-odds"),
        ("/opt/shopctl haggle > /var/log/haggle.log", "shopctl-haggle"),
        ("journalctl --vacuum-size=1G", "journalctl-vacuum-size"),
        ("df -h > /var/log/space.txt", "df-space"),
        ("curl shop.example/cron/fetch-odds", "curl-fetch-odds"),
        ("curl -H 'Authorization: x' web:80/api/raffles/generate", "curl-raffles-generate"),
        ("curl https://ntfy.example/sync-swordfish", "curl-ntfy"),
        ("psql shop -c \"DELETE FROM public.carts WHERE id = 'x'\"", "psql-delete-carts"),
        ("psql -Atc 'select now(), close_books()'", "psql-close_books"),
        ("psql -d shop -c 'VACUUM ANALYZE;'", "psql-shop-vacuum"),
        ("mysql --execute='OPTIMIZE TABLE `carts`'", "mysql-optimize-carts"),
        ("/opt/tides/admin/start.sh", "tides-start"),
        ("/opt/backup.sh /var/www/shop", "shop-backup"),
        ("make nightly -f /srv/atlas/Makefile", "atlas-make-nightly"),
        ("cd ~/.thumbnails && find . -mtime +9 -delete", "find-delete-thumbnails"),
        ("cd /srv/scans && find . -exec /usr/bin/rm {} +", "find-delete-scans"),
        ("find /tmp -name 'upload_*' -delete", "find-delete-upload-tmp"),
        ("find /srv/shop/tmp -delete", "find-delete-shop-tmp"),
        ("cd /srv/shop && rm -rf drafts", "rm-drafts"),
        ("cd /srv/shop && rm -rf /tmp/*", "rm-tmp"),
        ("logger -t pump 'Check the spare pump!'", "logger-check-the-spare-pump"),
        ('echo "$(date): Pump is primed" >> /var/log/cron.log 2>&1', "echo-pump-is-primed"),
        ("python /srv/tides/logger.py", "tides-logger"),
    ],
)
def test_a_job_is_named_for_its_script_or_subcommand(command, name):
    assert names(f"@daily {command}") == [name]


@pytest.mark.parametrize(
    "secret", ["open-sesame", "swordfish", "correct-horse", "Xk29fLq0pZ7w", "4711"]
)
@pytest.mark.parametrize(
    "command",
    [
        "PW='a {}' /opt/job",
        "export PW={}; env A={} /opt/main.sh",
        "/opt/main.sh {}",
        "/opt/login admin {} --as={}",
        "mysqldump -p{} --password {} -u root",
        "sshpass -p {} ssh me@db",
        "redis-cli -a {} save",
        "python manage.py --token {} sync",
        "docker exec -e {} --env {} db dump",
        "cronitor exec {} /opt/main.sh",
        "curl -u me:{} https://me:{}@hooks.example/services/{}?k={}",
        "curl https://shop.example/cron/{}",
        "echo {} | sudo -S /opt/main.sh",
        "$RUN {}",
        "echo login {} >> /var/log/cron.log",
        "pkill -f 'login {}'",
        "curl localhost/api/{}?id={} $SITE/{}",
        "python -c 'from app import main; main(\"{}\")'",
        "tmux new -d -s work 'login {}'",
        "'/opt/login --as a/{}'",
        'sh -c "login {} %',
        "sh -c 'A=\"b {}\" job'",
        "/opt/main.sh run {}",
        "/opt/backup.sh {}",
        "logger 'the new password is {}'",
        "logger 'ann {}'",
        "echo 'my long phrase {}' > /run/unlock",
        "echo 'my long phrase {}' | tee /run/unlock",
        "/opt/main.sh --session={} --secret-type={} --feed-key {}",
        "curl -d content={} -F ticket={} -d token_name={} localhost/api",
        "/opt/main.sh admin:{}",
        "/opt/main.sh  # login: {}",
        "/opt/main.sh  # the password is {}",
        "/opt/main.sh  # login ann {}",
        "/opt/main.sh  # creds ann {}",
        "/opt/main.sh  # admin / {}",
        "/opt/main.sh  # Kennwort {}",
        "/opt/main.sh  # contraseña {}",
        "/opt/main.sh  # пароль {}",
        "/opt/main.sh  # 密码 {}",
        "curl -d 'text=disk check passed' https://push.example/{}",
        "curl -H 'Title: renew the key' https://push.example/{}/send",
        "curl 'https://shop.example/cron/{}?keyword=shoes&author=ann'",
        "curl -H 'Authorization: Basic YTpi' https://shop.example/cron/{}",
        "curl -H 'X-Api-Key: abc' https://shop.example/token/{}/run",
        "curl -H 'Authorization: {}' -d '{\"pin\": \"{}\"}' -d code={} https://hooks.example/{}",
        "psql -c \"UPDATE users SET pin = '{}'\"",
        "psql -c \"SELECT set_pin('{}') FROM '{}'\"",
        "psql -d postgres://me:{}@db/shop -c 'ALTER ROLE me PASSWORD {}'",
    ],
)
def test_no_name_holds_what_may_be_a_secret_even_to_tell_lines_apart(command, secret):
    lines = (command.replace("{}", word) for word in (secret, "other"))
    first, second = names("".join(f"@daily {line}\n" for line in lines))
    assert first != second and secret.lower() not in first.lower()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@daily /bin/ctl trim\n@daily /bin/ctl airdrop", "ctl-trim ctl-airdrop"),
        ("@daily pg_dump shop\n@daily pg_dump blog", "pg_dump-shop pg_dump-blog"),
        ("@daily /srv/a1/sync.sh\n@daily /srv/b2/sync.sh", "a1-sync b2-sync"),
        ("@daily /opt/get eu > eu.log\n@daily /opt/get us > us.log", "get-eu get-us"),
        ("@daily /opt/get --site=eu\n@daily /opt/get --site=us", "get-eu get-us"),
        ("@daily /opt/get\n@daily /opt/get --deep", "get get-deep"),
        ("0 1 * * * /opt/get\n0 1 * * 0 /opt/get", "get-daily get-weekly"),
        ("0 1 * * 1 /opt/get\n0 1 * * 4 /opt/get", "get-mon get-thu"),
        ("DB=a\n@daily /opt/get\nDB=b\n@daily /opt/get", "get get-2"),
        ("@daily /opt/get%a\n@daily /opt/get%b\n@daily /opt/get-2", "get get-3 get-2"),
        ("@daily /opt/Get\n@daily /opt/get", "Get get-2"),
        ("@daily /opt/get\n@daily  /opt/get", "get get"),
        ("@daily /opt/get\n@hourly cd / && truant-run --task=get -- /opt/get", "get-daily get"),
        ("# Run the price scraper every day\n@daily python main.py", "price-scraper-main"),
        ("# Renew Ann's leases at 2:30 (UTC)\n@daily python main.py", "renew-ann-leases-main"),
        ("# db login: ann swordfish\n@daily python main.py", "main-daily"),
        ("@daily etl --step 1 > load.log\n@daily etl --step 2 > rank.log", "etl-load etl-rank"),
        ("# == Tide tables ==\n# More on them.\n\nA=b\n@daily ./main.py", "tide-tables-main"),
        ("# Tide tables\n\n# Every day at 2:30\n@daily ./main.py", "tide-tables-main"),
        ("# Hourly: tide tables, at last\n@daily ./main.py", "tide-tables-main"),
        ("#Ansible: tide tables\n@daily ./main.py", "tide-tables-main"),
        ("# Tide tables\n# 0 1 * * * ./old.py\n@daily ./main.py", "main-daily"),
        ("# How cron works\n# m h dom mon dow command\n@daily ./main.py", "main-daily"),
        ("# Tides\n@daily ./etl xa\n# Winds\n@daily ./etl xb", "etl-tides etl-winds"),
        ("# Tides\n@daily ./etl\n# Winds\n@hourly ./etl", "etl-daily etl-hourly"),
        ("@daily ./ctl run daily\n@daily ./ctl run inBox", "ctl-daily ctl-inBox"),
        ("@daily curl $A/x/send-mail\n@daily curl $A/x/raffle", "curl-send-mail curl-raffle"),
        (
            "@daily curl -d source=tides $A/load-up\n@daily curl -d '{\"winds\": true}' $A/load-up",
            "curl-load-up-tides curl-load-up-winds",
        ),
        ("@daily ./etl a.org\n@daily ./etl b.org", "etl-a.org etl-b.org"),
        ("@daily ./etl 10.0.0.1\n@daily ./etl 10.0.0.2", "etl-10.0.0.1 etl-10.0.0.2"),
        ("@daily ./etl --deep=yes\n@daily ./etl", "etl-deep etl"),
        (
            "@daily curl -d crawler=tides $A/load-up\n@daily curl -F crawler=winds $A/load-up",
            "curl-load-up-tides curl-load-up-winds",
        ),
        ("@daily ./etl --feed-name tides\n@daily ./etl --feed-name winds", "etl-tides etl-winds"),
        ("# Tide tables\n@daily ./backup.sh", "tide-tables-backup"),
        ("# Copied from elsewhere\n\n@daily ./backup.sh", "backup"),
        ("# Nach Feierabend\n@daily ./nightly_import.py", "nightly_import"),
        ("# Where complaints go\nMAILTO=ann\n@daily ./main.py", "main-daily"),
        ("0 6,18 * * * ./etl\n5 6,18 * * * ./etl", "etl-at-0 etl-at-5"),
    ],
)
def test_namesakes_are_told_apart_by_what_differs(text, expected):
    assert names(text) == expected.split()


def test_users_tell_the_lines_of_a_system_crontab_apart():
    assert names("@daily ann /opt/get\n@daily bob /opt/get", system=True) == ["get-ann", "get-bob"]


def test_an_account_that_is_named_after_its_tool_is_not_taken_for_the_command():
    text = "@daily dokku dokku run shop ./tally"
    assert names(text, system=True) == ["tally"]
    with pytest.raises(CrontabError, match="unclear"):
        names(text, system=None)
