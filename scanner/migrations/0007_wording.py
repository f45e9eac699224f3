from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('scanner', '0006_record'),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='scrapehistory',
            options={'verbose_name_plural': 'scrape histories'},
        ),
        migrations.AlterField(
            model_name='timestamp',
            name='timezone',
            field=models.CharField(default='UTC', max_length=64, verbose_name='time zone'),
        ),
        migrations.AlterConstraint(
            model_name='timestamp',
            name='one_timestamp',
            constraint=models.UniqueConstraint(fields=('service', 'environment', 'name'), name='one_timestamp', violation_error_message='Another timestamp of this service has this name.'),
        ),
    ]
