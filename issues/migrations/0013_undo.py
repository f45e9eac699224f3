import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('issues', '0012_seen_until'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name='historyentry',
            name='undo',
            field=models.CharField(blank=True, choices=[('taken_back', 'Taken Back'), ('takes_back', 'Takes Back')], db_default='', default='', max_length=10),
        ),
        migrations.CreateModel(
            name='UndoableAction',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(db_index=True)),
                ('action', models.CharField(choices=[('opened', 'Opened'), ('reopened', 'Reopened'), ('resolved', 'Resolved'), ('ignored', 'Ignored'), ('snoozed', 'Snoozed'), ('woke', 'Woke'), ('worsened', 'Worsened'), ('commented', 'Commented'), ('acknowledged', 'Acknowledged'), ('unacknowledged', 'Unacknowledged'), ('assigned', 'Assigned'), ('unassigned', 'Unassigned')], max_length=16)),
                ('summary', models.TextField(help_text='Such as "Resolved 2 issues."')),
                ('subjects', models.TextField(help_text='The names of the first few of its issues')),
                ('caution', models.TextField(blank=True, help_text='Why acknowledging may be the better action')),
                ('reversals', models.JSONField(help_text='For each issue, a `Reversal`')),
                ('is_undone', models.BooleanField(default=False)),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
        ),
    ]
