from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('dashboard', '0005_submissions'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AlterConstraint(
            model_name='outsideaccount',
            name='one_outside_account',
            constraint=models.UniqueConstraint(fields=('issuer', 'subject'), name='one_outside_account', violation_error_message='This account is already linked to a user.'),
        ),
    ]
