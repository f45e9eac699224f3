import datetime
import notifications.validators
import truant.catalog.validators
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('notifications', '0015_config_files'),
    ]

    operations = [
        migrations.AddField(
            model_name='maintenancewindow',
            name='reason',
            field=models.CharField(blank=True, db_default='', default='', help_text='Everyone who sees the window can read it', max_length=200, validators=[truant.catalog.validators.validate_printable]),
        ),
        migrations.AlterField(
            model_name='delivery',
            name='uid',
            field=models.UUIDField(default=uuid.uuid4, editable=False, help_text='The same on each retry', verbose_name='delivery ID'),
        ),
        migrations.AlterField(
            model_name='digestsettings',
            name='at',
            field=models.TimeField(default=datetime.time(8, 0), help_text='The local time of day', verbose_name='sent at'),
        ),
        migrations.AlterField(
            model_name='digestsettings',
            name='timezone',
            field=models.CharField(blank=True, help_text='Blank for the TIME_ZONE setting', max_length=64, validators=[notifications.validators.validate_zone], verbose_name='time zone'),
        ),
        migrations.AlterField(
            model_name='maintenancewindow',
            name='timezone',
            field=models.CharField(default='UTC', max_length=64, validators=[notifications.validators.validate_zone], verbose_name='time zone'),
        ),
        migrations.AlterField(
            model_name='rule',
            name='min_severity',
            field=models.CharField(choices=[('critical', 'Critical'), ('warning', 'Warning'), ('info', 'Info')], default='info', max_length=8, verbose_name='lowest severity'),
        ),
    ]
