import django.db.models.functions.text
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('catalog', '0018_overrides_inherit'),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='dependency',
            options={'default_permissions': (), 'verbose_name_plural': 'dependencies'},
        ),
        migrations.AlterField(
            model_name='task',
            name='is_queue',
            field=models.BooleanField(default=False, editable=False, verbose_name='queue'),
        ),
        migrations.AlterField(
            model_name='task',
            name='timezone',
            field=models.CharField(default='UTC', max_length=64, verbose_name='time zone'),
        ),
        migrations.AlterField(
            model_name='task',
            name='uuid',
            field=models.UUIDField(blank=True, help_text='For a ping URL', null=True, unique=True, verbose_name='UUID'),
        ),
        migrations.AlterConstraint(
            model_name='defaults',
            name='one_defaults_row',
            constraint=models.CheckConstraint(condition=models.Q(('id', 1)), name='one_defaults_row', violation_error_message='There is only one set of defaults.'),
        ),
        migrations.AlterConstraint(
            model_name='service',
            name='one_service',
            constraint=models.UniqueConstraint(models.F('name'), models.F('environment'), name='one_service', violation_error_message='This service already exists in this environment.'),
        ),
        migrations.AlterConstraint(
            model_name='task',
            name='one_task',
            constraint=models.UniqueConstraint(models.F('service'), models.F('name'), models.F('is_queue'), name='one_task', violation_error_message='Another task of this service has this name.'),
        ),
        migrations.AlterConstraint(
            model_name='task',
            name='one_slug',
            constraint=models.UniqueConstraint(models.F('service'), django.db.models.functions.text.Lower('slug'), condition=models.Q(('is_queue', False), models.Q(('slug', ''), _negated=True)), name='one_slug', violation_error_message='Another task of this service has this slug.'),
        ),
    ]
