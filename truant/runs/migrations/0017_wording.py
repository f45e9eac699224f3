from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('runs', '0016_scheduler_lists'),
    ]

    operations = [
        migrations.AlterModelOptions(
            name='costseries',
            options={'verbose_name_plural': 'cost series'},
        ),
        migrations.AlterModelOptions(
            name='refusedreports',
            options={'verbose_name_plural': 'refused reports'},
        ),
        migrations.AlterModelOptions(
            name='summary',
            options={'verbose_name_plural': 'summaries'},
        ),
        migrations.AlterModelOptions(
            name='tally',
            options={'verbose_name_plural': 'tallies'},
        ),
    ]
