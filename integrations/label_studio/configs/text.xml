<View>
  <Header value="$subject"/>
  <Text name="body" value="$body"/>
  <Choices name="team" toName="body" choice="single" showInline="true">
    <Choice value="Billing"/>
    <Choice value="Delivery"/>
    <Choice value="Technical support" alias="support"/>
  </Choices>
</View>
